from common import main

EXTRA_MODELS = {"Extra": None, "Reformer": None}

if __name__ == "__main__":
    main()
