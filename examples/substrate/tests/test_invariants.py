def test_the_accounts_hold_the_issuance(substrate_node, explore):
    def uncounted():
        accounts = [info["data"] for _, info in substrate_node.query_map("System", "Account")]
        held = sum(data["free"] + data["reserved"] for data in accounts)
        return substrate_node.query("Balances", "TotalIssuance") - held

    at_first = uncounted()

    def no_coin_is_made_or_lost():
        assert uncounted() == at_first

    explore(substrate_node.pallet("Balances"), invariant=no_coin_is_made_or_lost, runs=4)
