name: maker-checker
description: A writer revises a text until an editor approves it.
steps:
  polish:
    repeat:
      until: ${{ result.approved }}
      max: 5
    steps:
      make:
        agent: writer
        send: "${{ previous == null ? {'text': message.text} : {'text': previous.text, 'cut': previous.cut} }}"
        expect: { type: object, required: [text], properties: { text: { type: string } } }
      review:
        agent: editor
        send: ${{ steps.make.result.text }}
        expect:
          type: object
          required: [approved, cut]
          properties: { approved: { type: boolean }, cut: { type: array } }
    output:
      text: ${{ steps.make.result.text }}
      approved: ${{ steps.review.result.approved }}
      cut: ${{ steps.review.result.cut }}
      round: ${{ round }}
output:
  text: ${{ steps.polish.result.text }}
  rounds: ${{ steps.polish.result.round }}
