# The worked example of arXiv:2610.14818. README.md says where each figure comes from.
name: carbon-intensity
description: Weighted average carbon intensity of a portfolio.
input: schemas/portfolio.json
deadline: 30s
steps:
  intensity:
    agent: metrics@^1.2
    skill: carbon-intensity
    for_each: ${{ input.holdings }}
    send:
      company: ${{ item.company }}
      year: ${{ input.year }}
    expect: schemas/intensity.json
    check: ${{ result.company == item.company }}
    require: any # a holding with no data gives a partial result
    idempotent: true
  waci:
    agent: portfolio
    send:
      holdings: ${{ steps.intensity.items }}
    expect: schemas/waci.json
output: ${{ steps.waci.result }}
text: >-
  The portfolio's intensity is ${{ steps.waci.result.waci }} t CO2e per USD million,
  over the ${{ round(steps.waci.result.coverage * 100) }}% of it that has data.
  The largest contribution is ${{ round(max(steps.waci.result.contributions.map(c, c.share)) * 100) }}% of that.
