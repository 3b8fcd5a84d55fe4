agents:
  shop:
    - { when: "${{ has(sent.reserve) }}", answer: { total: "${{ sent.reserve.quantity * 250 }}" } }
    - { when: "${{ has(sent.record_payment) }}", answer: { invoice: I-1 } }
    - { when: "${{ has(sent.ship) }}", answer: { parcel: "P-${{ sent.ship.city }}" } }
    - { answer: { undone: true } }
tests:
  a small order ships once it is paid:
    input: &small { order: A-1, item: desk, quantity: 1, city: Lisbon }
    signals: [&paid { name: payment, key: A-1, body: { reference: pay_1, amount: 250 }, after: 30h }]
    crash_after: 12h
    expect:
      result: { invoice: I-1, parcel: P-Lisbon }
      calls: { shop: 3 }
      within: 30h
  until then it waits, with its goods reserved:
    input: *small
    expect:
      state: working
      report: { waits: [{ step: paid, name: payment, key: A-1 }] }
      calls: { shop: 1 }
  with no payment in two days, the goods are released:
    input: *small
    expect:
      state: failed
      report: { compensations: [{ step: reserve, outcome: accepted }] }
      within: 2d
  a payment of the wrong amount does not end the wait:
    input: *small
    signals:
      - { name: payment, key: A-1, body: { reference: pay_0, amount: 25 }, after: 1h }
      - *paid
    expect:
      state: completed
      sent: { shop: [{}, { record_payment: { reference: pay_1 } }, {}] }
  an order with no city asks for one, and keeps a payment that comes meanwhile:
    input: { order: A-1, item: desk, quantity: 1 }
    signals: [{ name: payment, key: A-1, body: { reference: pay_1, amount: 250 }, after: 1h }]
    replies: [Porto]
    reply_after: 5h
    expect:
      result: { invoice: I-1, parcel: P-Porto }
      within: 5h
  a large order is held for a dispatcher:
    input: &large { order: A-2, item: desk, quantity: 2, city: Lisbon }
    signals: &paid_in_full [{ name: payment, key: A-2, body: { reference: pay_2, amount: 500 } }]
    expect:
      state: auth_required
      report: { approvals: [{ step: ship, role: dispatcher }] }
  once approved, it ships:
    input: *large
    signals: *paid_in_full
    approvals: [approve]
    expect:
      result: { invoice: I-1, parcel: P-Lisbon }
  once denied, the payment is refunded and then the goods are released:
    input: *large
    signals: *paid_in_full
    approvals: [deny]
    expect:
      state: failed
      report:
        reason: denied
        compensations: &both_undone [{ step: invoice, outcome: accepted }, { step: reserve, outcome: accepted }]
  so they are if it cannot be shipped:
    input: *small
    signals: [*paid]
    agents:
      shop: { step: ship, fail: no carrier goes there }
    expect:
      state: failed
      report: { compensations: *both_undone, unresolved: [] }
  a cancel during the wait releases the goods:
    input: *small
    cancel_after: 1d
    expect:
      state: canceled
      report: { compensations: [{ step: reserve, outcome: accepted }] }
