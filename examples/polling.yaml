name: polling
description: Asks the carrier about a parcel until it has been delivered, less and less often.
deadline: 3d
steps:
  track:
    agent: carrier
    send: { parcel: "${{ message.text }}" }
    expect:
      type: object
      required: [status]
      properties: { status: { enum: [collected, in_transit, delivered] } }
    idempotent: true
    retry: 2
    repeat:
      until: ${{ result.status == 'delivered' }}
      delay: 2s
      max: 50
output: ${{ steps.track.result.status }}
