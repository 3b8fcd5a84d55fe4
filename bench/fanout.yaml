name: fanout
description: Ask eight children and collect their answers.
steps:
  ask:
    agent: stub
    for_each: [0, 1, 2, 3, 4, 5, 6, 7]
    send:
      child: ${{ item }}
      question: ${{ input }}
    expect:
      type: object
      required: [child, score, summary]
      properties:
        child: { type: integer }
        score: { type: number }
        summary: { type: string }
output:
  results: ${{ steps.ask.result }}
