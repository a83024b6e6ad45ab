def pytest_addoption(parser):
    parser.addoption("--rank", type=int, required=True)
