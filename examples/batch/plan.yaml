name: suppliers
description: Checks each supplier's VAT number and IBAN, and then opens its account.
input:
  type: array
  items:
    type: object
    required: [id, name, vat, iban, limit]
    properties:
      id: { type: string, minLength: 1 }
      name: { type: string }
      vat: { type: string }
      iban: { type: string }
      limit: { type: number, minimum: 0 }
steps:
  each:
    for_each: ${{ input }}
    require: 50%
    steps:
      vat:
        agent: purchasing
        send: { check_vat: "${{ item.vat }}" }
        expect: { type: object, required: [country] }
        idempotent: true
      bank:
        needs: vat
        agent: purchasing
        send: { check_iban: "${{ item.iban }}" }
        expect: { type: object, required: [iban] }
        idempotent: true
      account:
        needs: bank
        agent: purchasing
        send:
          open_account: { supplier: "${{ item.id }}", limit: "${{ item.limit }}" }
        expect: { type: object, required: [account, days] }
    output:
      account: ${{ steps.account.result.account }}
      days: ${{ steps.account.result.days }}
      country: ${{ steps.vat.result.country }}
output:
  opened: ${{ size(steps.each.result) }}
  of: ${{ size(input) }}
