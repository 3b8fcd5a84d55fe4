name: order
description: Reserves an order's goods, waits for its payment, and ships it. If that fails, all is undone.
input: schemas/order.json
labels: { order: "${{ input.order }}" }
# The task's own deadline must cover all of its waits.
deadline: 7d
steps:
  destination:
    if: ${{ !has(input.city) }}
    ask: Which city should order ${{ input.order }} go to?
    expect: { type: string, maxLength: 100 }
    deadline: 1d
  reserve:
    needs: destination
    agent: shop
    send:
      reserve: { order: "${{ input.order }}", item: "${{ input.item }}", quantity: "${{ input.quantity }}" }
    expect: { type: object, required: [total], properties: { total: { type: number } } }
    compensate:
      send: { release: "${{ child.idempotency_key }}" }
      expect: any
      retry: 2
  paid:
    signal: { name: payment, key: "${{ input.order }}" }
    expect: schemas/payment.json
    check: ${{ result.amount == steps.reserve.result.total }}
    deadline: 2d
  invoice:
    agent: shop
    send:
      record_payment: { order: "${{ input.order }}", reference: "${{ steps.paid.result.reference }}" }
    expect: { type: object, required: [invoice] }
    compensate:
      send: { refund: "${{ child.idempotency_key }}" }
      expect: any
      retry: 2
  ship:
    needs: invoice
    agent: shop
    send:
      ship:
        order: ${{ input.order }}
        city: "${{ has(input.city) ? input.city : steps.destination.result }}"
    expect: { type: object, required: [parcel] }
    approval:
      if: ${{ steps.paid.result.amount >= 500 }}
      role: dispatcher
      show: paid
      expires: 3d
output:
  invoice: ${{ steps.invoice.result.invoice }}
  parcel: ${{ steps.ship.result.parcel }}
text: Order ${{ input.order }} is on its way, as parcel ${{ steps.ship.result.parcel }}.
