from .cli import main

if __name__ == "__main__":  # Windows imports this module again in each data-loading process
    main()
