name: vote
description: Three agents judge a review, and the majority decides.
steps:
  judge:
    agent: [tally, negation, last-word]
    combine: vote
    by: ${{ result.label }}
    expect: { type: object, required: [label], properties: { label: { enum: [positive, neutral, negative] } } }
output: ${{ steps.judge.result.label }}
