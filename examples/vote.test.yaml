agents:
  tally: { answer: { label: neutral }, after: 1s }
  negation: { answer: { label: positive }, after: 2s }
  last-word: { answer: { label: positive }, after: 3s }
tests:
  the dissent is outvoted, and recorded:
    text: The room was not bad, and the view was great.
    expect:
      result: positive
      report:
        conflicts:
          - sides:
              - { value: neutral, agents: [tally] }
              - { value: positive, agents: [negation, last-word] }
  a majority does not wait for the rest:
    text: The view was great.
    agents:
      tally: { fault: hang }
    expect:
      result: positive
      report: { complete: true, counts: { accepted: 2, canceled: 1 } }
      within: 3s
  three opinions are a conflict, and no result:
    text: The view was great, and the room was awful.
    agents:
      last-word: { answer: { label: negative } }
    expect:
      state: failed
      report: { reason: conflict }
