name: concurrent
description: Looks at one text in three ways at once, and makes do if the editor does not answer.
steps:
  size:
    agent: text
    expect: { type: object, required: [words], properties: { words: { type: integer } } }
  moods:
    skill: sentiment
    combine: collect
    quorum: 2
    expect: { type: object, required: [label], properties: { label: { enum: [positive, neutral, negative] } } }
    deadline: 10s
  review:
    agent: editor
    expect: { type: object, required: [approved], properties: { approved: { type: boolean } } }
    deadline: 10s
    on_failure: continue
output:
  words: ${{ steps.size.result.words }}
  moods: ${{ steps.moods.result.map(mood, mood.label) }}
  approved: "${{ steps.review.state == 'completed' ? steps.review.result.approved : null }}"
