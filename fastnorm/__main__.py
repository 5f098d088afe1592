from fastnorm._bench.command import main

if __name__ == "__main__":
    main()
