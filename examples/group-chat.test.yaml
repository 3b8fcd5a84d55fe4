tests:
  those whom the chair names speak, and hear what was said before:
    agents:
      chair:
        - { answer: { speaker: legal }, times: 1 }
        - { answer: { speaker: sales }, times: 1 }
        - { answer: { speaker: null } }
      legal: { answer: { hour: 14 } }
      sales: { answer: { hour: "${{ sent.transcript[0].hour }}" } }
    expect:
      result: [{ speaker: legal, hour: 14 }, { speaker: sales, hour: 14 }]
      text: They meet at 14:00.
      calls: { design: 0 }
  the chair cannot call on an outsider:
    agents:
      chair: { answer: { speaker: billing } }
    expect:
      state: failed
      report: { reason: expression }
