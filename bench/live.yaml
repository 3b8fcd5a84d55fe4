name: live
description: Relay one agent's answer as it is made.
steps:
  answer:
    agent: storyteller
    stream: true
    expect: text
    deadline: 2h
output: ${{ steps.answer.result }}
