name: chat
description: A chat with a storyteller, an accountant and an analyst of text files.
deadline: 5m
steps:
  route:
    agent: router
    session: context
    send:
      text: ${{ message.text }}
      has_file: ${{ message.parts.exists(part, has(part.raw) || has(part.url)) }}
    expect:
      type: object
      required: [specialist]
      properties:
        specialist: { enum: [storyteller, accountant, analyst] }
  answer:
    agent: ${{ steps.route.result.specialist }}
    among: [storyteller, accountant, analyst]
    session: context
    stream: true
    expect: parts
output: null
attach: ${{ steps.answer.result }}
