name: fanout
description: Ask eight agents, and collect their answers.
steps:
  ask:
    agent: [child0, child1, child2, child3, child4, child5, child6, child7]
    combine: collect
    deadline: 2h
    expect:
      type: object
      required: [child, score, summary]
      properties:
        child: { type: integer }
        score: { type: number }
        summary: { type: string }
output:
  results: ${{ steps.ask.result }}
