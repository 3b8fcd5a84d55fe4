agents:
  travel:
    - { when: "${{ has(sent.book) }}", answer: { reference: "${{ sent.book.what }}-1" }, after: 1s }
    - { answer: { canceled: true }, after: 1s }
tests:
  a trip that is booked stands:
    text: Lisbon
    expect:
      result: { flight: { reference: flight-1 }, hotel: { reference: hotel-1 }, car: { reference: car-1 } }
      report: { compensations: [] }
  with no car, the hotel is canceled and then the flight:
    text: Venice
    agents:
      travel: { step: car, fail: there are no cars in Venice }
    expect:
      state: failed
      report:
        compensations: [{ step: hotel, outcome: accepted }, { step: flight, outcome: accepted }]
        unresolved: []
  a hotel that is booked after the trip was called off is canceled too:
    text: Lisbon
    agents:
      travel: { step: hotel, times: 1, answer: { reference: hotel-1 }, after: 10m, on_cancel: refuse }
    cancel_after: 1m
    expect:
      state: canceled
      report:
        compensations: [{ step: hotel, outcome: accepted }, { step: flight, outcome: accepted }]
  a lost reply does not book twice:
    text: Lisbon
    agents:
      travel: { step: hotel, fault: lose_reply, answer: { reference: hotel-1 } }
    expect:
      state: completed
      calls: { travel: 3 }
  a lost request is unknown, and is not sent again:
    text: Lisbon
    agents:
      travel: { step: hotel, fault: lose_request }
    expect:
      state: failed
      report:
        reason: unknown_outcome
        compensations: [{ step: flight, outcome: accepted }]
        unresolved: [{ step: hotel, outcome: unknown }]
  an undo that fails is reported:
    text: Venice
    agents:
      travel:
        - { step: car, fail: there are no cars in Venice }
        - { step: hotel, when: "${{ has(sent.cancel) }}", fail: too late to cancel }
    expect:
      report:
        compensations: [{ step: hotel, outcome: failed }, { step: flight, outcome: accepted }]
        unresolved: [{ step: hotel }]
