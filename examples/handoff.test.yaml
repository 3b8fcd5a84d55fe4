agents:
  triage: { answer: { next: support, said: This is for support. } }
  support: { answer: { next: billing, said: Billing will refund it. } }
tests:
  billing asks, and the reply comes hours later:
    text: The lamp is broken.
    agents:
      billing:
        - { ask: Which order?, times: 1 }
        - answer: { next: null, said: "Order ${{ sent }} is refunded." }
    replies: ["1042"]
    reply_after: 6h
    crash_after: 1h
    expect:
      result: Order 1042 is refunded.
      sent: { billing: [The lamp is broken., "1042"] }
  with no reply, the question stands:
    text: The lamp is broken.
    agents:
      billing: { ask: Which order? }
    expect:
      state: input_required
      report: { questions: [{ agent: billing, text: Which order? }] }
  with no reply for a day, the task's deadline passes:
    text: The lamp is broken.
    agents:
      billing: { ask: Which order? }
    expect:
      state: failed
      report: { reason: deadline }
  desks that pass it back and forth are stopped:
    text: The lamp is broken.
    agents:
      billing: { answer: { next: support, said: Not ours. } }
    expect:
      state: failed
      calls: { triage: 1, support: 2, billing: 1 }
