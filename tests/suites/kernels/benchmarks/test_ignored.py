raise SystemError("--ignore was lost")
