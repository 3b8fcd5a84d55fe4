name: sequential
description: An editor marks a text, a writer revises it, and a third agent counts what is left.
steps:
  review:
    agent: editor
    expect: { type: object, required: [cut], properties: { cut: { type: array } } }
  revise:
    agent: writer
    send:
      text: ${{ message.text }}
      cut: ${{ steps.review.result.cut }}
    expect: { type: object, required: [text], properties: { text: { type: string } } }
    retry: 1
  count:
    agent: text
    send: ${{ steps.revise.result.text }}
    expect: { type: object, required: [words], properties: { words: { type: integer } } }
output:
  text: ${{ steps.revise.result.text }}
  words: ${{ steps.count.result.words }}
