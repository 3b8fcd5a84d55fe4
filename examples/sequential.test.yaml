agents:
  editor: { answer: { approved: false, cut: [really] } }
  writer: { answer: { text: It is fast. } }
  text: { answer: { words: 3 } }
tests:
  each step gets the result before it:
    text: It is really fast.
    expect:
      result: { text: It is fast., words: 3 }
      sent:
        writer: [{ text: It is really fast., cut: [really] }]
        text: [It is fast.]
  an invalid answer is tried again, and goes no further:
    text: It is really fast.
    agents:
      writer: { answer: { text: 7 }, times: 1 }
    expect:
      state: completed
      calls: { writer: 2, text: 1 }
  a failure stops what comes after it:
    text: It is really fast.
    agents:
      editor: { fail: out of ink }
    expect:
      state: failed
      report: { reason: step_failed }
      calls: { writer: 0 }
