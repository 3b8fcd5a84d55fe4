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
      # 1 s, 4 s, 9 s and so on, up to an hour. All the rounds take a little over two days.
      delay: ${{ min(round * round, 3600) }}s
      max: 90
output: ${{ steps.track.result.status }}
