from enso.cli.main import main

main()
