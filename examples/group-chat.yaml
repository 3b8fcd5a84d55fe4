name: group-chat
description: Three teams agree on an hour to meet. A chair reads the transcript and chooses who speaks.
limits: { children: 40 }
steps:
  chat:
    repeat:
      until: ${{ result.done }}
      max: 20
    steps:
      so_far:
        value: "${{ previous == null ? [] : previous.transcript }}"
      choose:
        agent: chair
        send:
          speakers: [sales, design, legal]
          transcript: ${{ steps.so_far.result }}
        expect: { type: object, required: [speaker], properties: { speaker: { type: [string, "null"] } } }
      speak:
        if: ${{ steps.choose.result.speaker != null }}
        agent: ${{ steps.choose.result.speaker }}
        among: [sales, design, legal]
        send:
          transcript: ${{ steps.so_far.result }}
        expect: { type: object, required: [hour], properties: { hour: { type: integer } } }
    output:
      done: ${{ steps.speak.state == 'skipped' }}
      transcript: >-
        ${{ steps.so_far.result + (steps.speak.state == 'skipped' ? [] :
            [{'speaker': steps.choose.result.speaker, 'hour': steps.speak.result.hour}]) }}
output: ${{ steps.chat.result.transcript }}
text: They meet at ${{ max(steps.chat.result.transcript.map(turn, turn.hour)) }}:00.
