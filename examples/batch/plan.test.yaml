agents:
  purchasing:
    - { step: vat, answer: { country: DE } }
    - { step: bank, answer: { iban: DE00 } }
    - { step: account, answer: { account: "V-${{ sent.open_account.supplier }}", days: 30 } }
tests:
  every row gets its account:
    input_file: corrected.csv
    expect:
      result: { opened: 12, of: 12 }
      calls: { purchasing: 36 }

  a bad row stops at its first failed step, and the others go on:
    input_file: suppliers.csv
    agents:
      purchasing: { step: vat, when: "${{ sent.check_vat == 'PT50003333' }}", fail: too short }
    expect:
      result: { opened: 11, of: 12 }
      report: { complete: false }
      calls: { purchasing: 34 }

  an outage costs time, and no row:
    input_file: corrected.csv
    outages:
      - { agent: purchasing, for: 10m }
    expect:
      result: { opened: 12, of: 12 }
      report: { complete: true }

  a file in which most rows are bad fails the task:
    input_file: suppliers.csv
    agents:
      purchasing: { step: vat, fail: no such number }
    expect:
      state: failed
