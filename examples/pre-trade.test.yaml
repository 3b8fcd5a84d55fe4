agents:
  compliance:
    - { when: "${{ sent.company == 'Micron' }}", answer: { within: false, breaches: [portfolio intensity] } }
    - { answer: { within: true, breaches: [] } }
  book: { answer: { trade: T-1 } }
tests:
  a trade within the mandate needs no person:
    input: { company: Infineon, amount: 5 }
    expect:
      result: { trade: T-1, breaches: [] }
      calls: { compliance: 1, book: 1 }
  a breach with no override is not recorded:
    input: { company: Micron, amount: 10 }
    expect:
      result: { trade: null, breaches: [portfolio intensity] }
      calls: { book: 0 }
  an override is held:
    input: &override { company: Micron, amount: 10, override: The index adds it on Monday. }
    expect:
      state: auth_required
      report: { approvals: [{ step: record, role: compliance-officer }] }
      calls: { book: 0 }
  once approved, it is checked again and recorded, across a crash:
    input: *override
    crash_after: 10m
    approvals: [approve]
    reply_after: 1h
    expect:
      result: { trade: T-1, breaches: [portfolio intensity] }
      calls: { compliance: 2, book: 1 }
  if the check has changed meanwhile, the officer is asked again:
    input: *override
    agents:
      compliance: { times: 1, answer: { within: false, breaches: [percent in one holding] } }
    approvals: [approve, deny]
    expect:
      report: { reason: denied }
      calls: { book: 0 }
  nobody decides in time:
    input: *override
    expect:
      state: failed
      report: { reason: approval_expired }
      within: 4h
