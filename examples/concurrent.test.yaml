skills:
  sentiment: [last-word, negation, tally]
agents:
  text: { answer: { words: 4 }, after: 2s }
  last-word: { answer: { label: positive }, after: 3s }
  negation: { answer: { label: positive }, after: 1s }
  tally: { answer: { label: neutral }, after: 2s }
  editor: { answer: { approved: true }, after: 3s }
tests:
  it takes as long as its slowest child:
    text: The view was great.
    expect:
      result: { words: 4, moods: [positive, positive, neutral], approved: true }
      within: 3s
  an editor that hangs is canceled, and leaves a gap:
    text: The view was great.
    agents:
      editor: { fault: hang }
    expect:
      result: { words: 4, moods: [positive, positive, neutral], approved: null }
      report:
        complete: false
        exceptions: [{ step: review, outcome: timed_out, cancel: confirmed }]
      within: 10s
