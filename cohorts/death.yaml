name: Death
entry:
  - {death: true, first_ever: true}
