def test_the_wallets_hold_the_supply(ton, explore):
    admin, alice, bob = (ton.treasury(name) for name in ("admin", "alice", "bob"))
    code = ton.compile("contracts/token/wallet.tolk")
    minter = ton.deploy("contracts/token/minter.tolk", {"admin": admin, "walletCode": code})
    wallets = [
        ton.at(minter.get.walletAddress(owner), code, name=f"{owner.name}'s wallet")
        for owner in (alice, bob)
    ]
    # The search has more to try if it starts with tokens in both wallets.
    for owner in alice, bob:
        admin.send(minter, minter.messages.Mint(to=owner, amount=100))

    def no_token_is_made_or_lost():
        held = sum(wallet.storage.balance for wallet in wallets)
        assert held == minter.storage.supply

    # With these addresses, no token goes to a wallet that the invariant does not count.
    explore(
        minter,
        wallets,
        invariant=no_token_is_made_or_lost,
        senders=[admin, alice, bob],
        addresses=[alice, bob],
        runs=8,
    )
