agents:
  writer:
    - { when: "${{ has(sent.cut) }}", answer: { text: It is fast. } }
    - { answer: { text: "${{ sent.text }}" } }
tests:
  the writer hears the editor's objection:
    text: It is very fast.
    agents:
      editor:
        - { when: "${{ sent.contains('very') }}", answer: { approved: false, cut: [very] } }
        - { answer: { approved: true, cut: [] } }
    expect:
      result: { text: It is fast., rounds: 2 }
      sent:
        writer: [{ text: It is very fast. }, { cut: [very] }]
  an editor who is never content ends it after five rounds:
    text: It is very fast.
    agents:
      editor: { answer: { approved: false, cut: [] } }
    expect:
      state: failed
      calls: { writer: 5, editor: 5 }
