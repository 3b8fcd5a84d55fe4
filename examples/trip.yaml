name: trip
description: Books a flight, a hotel and a car in the city that it is given. If one fails, the others are canceled.
steps:
  flight:
    agent: travel
    send: { book: { what: flight, city: "${{ message.text }}" } }
    expect: &booking { type: object, required: [reference], properties: { reference: { type: string } } }
    compensate: &cancel
      # By key, because a booking that came too late has no `result`.
      send: { cancel: "${{ child.idempotency_key }}" }
      expect: any
      retry: 2
  hotel:
    needs: flight
    agent: travel
    send: { book: { what: hotel, city: "${{ message.text }}" } }
    expect: *booking
    compensate: *cancel
  car:
    needs: hotel
    agent: travel
    send: { book: { what: car, city: "${{ message.text }}" } }
    expect: *booking
    compensate: *cancel
