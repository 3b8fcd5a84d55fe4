name: word-count
description: Counts the words of a text, with one child for each line.
steps:
  count:
    agent: text
    for_each: ${{ message.text.split('\n').filter(line, line.trim() != '') }}
    expect:
      type: object
      required: [words]
      properties:
        words: { type: integer }
output:
  lines: ${{ size(steps.count.result) }}
  words: ${{ sum(steps.count.result.map(line, line.words)) }}
