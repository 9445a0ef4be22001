name: whovox
build:
  cmake: .
