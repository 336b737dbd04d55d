from attest.cli.process import run

run()
