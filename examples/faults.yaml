name: faults
description: Has seven children behave in seven ways, to show how each is reported.
steps:
  misbehave:
    agent: chaos
    for_each:
      - { mode: ok }
      - { mode: twice }
      - { mode: fail }
      - { mode: invalid }
      - { mode: slow, ms: 60000 }
      - { mode: refuse_cancel, ms: 5000 }
      - { mode: lose_reply }
    expect:
      type: object
      required: [ok]
      properties:
        ok: { type: boolean }
    timeout: 3s
    require: any
