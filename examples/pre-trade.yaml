name: pre-trade
description: Checks a trade against the fund's mandate, and records it. A breach needs a compliance officer's approval.
input:
  type: object
  required: [company, amount]
  additionalProperties: false
  properties:
    company: { type: string }
    amount: { type: number, description: USD million. A sale is negative. }
    override: { type: string, minLength: 1, description: Why it should go ahead even if it breaches the mandate. }
steps:
  check:
    agent: compliance
    send: &trade { company: "${{ input.company }}", amount: "${{ input.amount }}" }
    expect:
      type: object
      required: [within, breaches]
      properties: { within: { type: boolean }, breaches: { type: array } }
    idempotent: true
  record:
    if: ${{ steps.check.result.within || has(input.override) }}
    agent: book
    send: *trade
    expect: { type: object, required: [trade] }
    approval:
      if: ${{ !steps.check.result.within }}
      role: compliance-officer
      show: { check: "${{ steps.check.result }}", override: "${{ input.override }}" }
      expires: 4h
      # Other trades may have changed the book while this one waited.
      recheck: check
output:
  trade: "${{ steps.record.state == 'completed' ? steps.record.result.trade : null }}"
  breaches: ${{ steps.check.result.breaches }}
