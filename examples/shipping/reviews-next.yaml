name: reviews
description: Scores a review's title and its text, and gives a verdict.
input: { type: object, required: [title, text] }
steps:
  title:
    agent: sentiment
    send: ${{ input.title }}
    expect: { type: object, required: [score] }
  pause: { sleep: 2s, needs: [title] }    # so that some tasks are always halfway
  text:
    agent: sentiment
    needs: [pause]
    send: ${{ input.text }}
    expect: { type: object, required: [score] }
output:
  title: ${{ steps.title.result.score }}
  text: ${{ steps.text.result.score }}
  verdict: >-
    ${{ steps.title.result.score * steps.text.result.score < 0 ? 'mixed'
    : steps.title.result.score + steps.text.result.score > 0 ? 'good' : 'bad' }}
