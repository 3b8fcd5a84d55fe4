tests:
  it asks until the parcel is delivered, across a crash:
    text: P-1
    agents:
      carrier:
        - { answer: { status: in_transit }, times: 3 }
        - { answer: { status: delivered } }
    crash_after: 3s
    expect:
      result: delivered
      calls: { carrier: 4 }
      within: 14s
  a look that fails is tried again:
    text: P-1
    agents:
      carrier:
        - { fail: try later, times: 1 }
        - { answer: { status: delivered } }
    expect:
      result: delivered
      calls: { carrier: 2 }
  it gives up after the last round:
    text: P-1
    agents:
      carrier: { answer: { status: in_transit } }
    expect:
      state: failed
      report: { reason: step_failed }
      calls: { carrier: 90 }
