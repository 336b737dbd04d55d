from attest.cli.main import run

run()
