def gather_negatives(*a):
    return {}
