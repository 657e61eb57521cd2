# yaml-language-server: $schema=../rules.schema.json
version: 1
default: review
rules:
  - id: small-refunds
    tool: refund.*
    when: input.amount <= 100
    then: allow
  - id: large-refunds
    tool: refund.*
    when: input.amount > 1000
    then: review
    reason: Over 1,000 USD
    review:
      stages:
        - reviewers: [group:finance]
        - reviewers: [cfo@example.com]
limits:
  - id: customer-day
    tool: refund.*
    per: input.customer
    sum: input.amount
    max: 500
    window: 24h
    over: review
