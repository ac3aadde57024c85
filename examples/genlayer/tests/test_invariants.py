def test_the_bounty_pays_out_once(direct_vm, direct_deploy, direct_alice, direct_bob, explore):
    bounty = direct_deploy("contracts/bounty.py", "Write the docs")
    direct_vm.mock_web(r"example\.com/docs", {"status": 200, "body": "Here are the docs."})
    direct_vm.mock_web(r"example\.com/blog", {"status": 200, "body": "Nothing yet."})
    direct_vm.mock_llm(r"Here are the docs", '{"done": true}')
    direct_vm.mock_llm(r"Nothing yet", '{"done": false}')

    def it_holds_the_pledges_until_they_are_won():
        pledged = sum(bounty.pledges.values())
        assert bounty.balance == (pledged if bounty.is_open else 0)

    explore(
        bounty,
        invariant=it_holds_the_pledges_until_they_are_won,
        senders=[direct_alice, direct_bob],
        arguments={"claim": {"url": ["https://example.com/docs", "https://example.com/blog"]}},
        runs=20,
    )
