name: handoff
description: A complaint goes from desk to desk, until one of them answers it.
steps:
  desk:
    agent: "${{ previous == null ? 'triage' : previous.next }}"
    among: [triage, billing, support]
    expect:
      type: object
      required: [next, said]
      properties:
        next: { enum: [billing, support, null] }
        said: { type: string }
    repeat:
      until: ${{ result.next == null }}
      max: 4
output: ${{ steps.desk.result.said }}
