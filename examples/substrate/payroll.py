"""Tops up accounts to a target balance, through a substrate-interface client."""

ADVICE = {
    "InsufficientBalance": "fund the payer",
    "KeepAlive": "fund the payer",
    "ExistentialDeposit": "raise the target",
}


class PayrollError(Exception):
    pass


def top_up(substrate, payer, accounts, target):
    """Gives what each account was sent."""
    sent = {}
    for account in accounts:
        free = substrate.query("System", "Account", [account]).value["data"]["free"]
        if free >= target:
            continue
        arguments = {"dest": account, "value": target - free}
        call = substrate.compose_call("Balances", "transfer_keep_alive", arguments)
        extrinsic = substrate.create_signed_extrinsic(call, payer)
        receipt = substrate.submit_extrinsic(extrinsic, wait_for_inclusion=True)
        if not receipt.is_success:
            name = receipt.error_message["name"]
            raise PayrollError(f"{name}: {ADVICE.get(name, 'look at the chain')}")
        sent[account] = target - free
    return sent
