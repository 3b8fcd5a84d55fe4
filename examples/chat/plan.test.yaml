tests:
  only the chosen specialist gets the message:
    text: Add 12 and 30
    agents:
      router: { answer: { specialist: accountant } }
      accountant: { answer: The total is 42., after: 1s }
    expect:
      state: completed
      calls: { storyteller: 0, accountant: 1, analyst: 0 }
      sent:
        router: [{ text: Add 12 and 30, has_file: false }]
        accountant: [Add 12 and 30]
  a crash in mid-answer does not ask the specialist twice:
    text: Tell me a story about a fox
    agents:
      router: { answer: { specialist: storyteller } }
      storyteller: { answer: Once there was a fox., after: 10s }
    crash_after: 5s
    expect:
      state: completed
      calls: { router: 1, storyteller: 1 }
  the router cannot choose an agent outside the three:
    text: Pay me
    agents:
      router: { answer: { specialist: billing } }
    expect:
      state: failed
      report: { exceptions: [{ step: route, outcome: invalid }] }
  a specialist that fails says why:
    text: How often does it say fox?
    agents:
      router: { answer: { specialist: analyst } }
      analyst: { fail: attach a text file }
    expect:
      state: failed
      report: { exceptions: [{ agent: analyst, detail: attach a text file }] }
