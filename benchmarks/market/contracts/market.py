# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

from dataclasses import dataclass

from genlayer import *

OPEN, TAKEN, DELIVERED, DISPUTED, CLOSED = "open", "taken", "delivered", "disputed", "closed"


@gl.evm.contract_interface
class Account:
    class View:
        pass

    class Write:
        pass


@allow_storage
@dataclass
class Job:
    client: Address
    worker: Address
    task: str
    proof: str
    status: str
    reward: u256
    bond: u256
    share: u256


class Market(gl.Contract):
    """Holds the reward for a job, and has an LLM split it if the two sides disagree."""

    owner: Address
    is_paused: bool
    fee_percent: u256
    fees: u256
    locked: u256
    jobs: DynArray[Job]
    finished: TreeMap[Address, u256]

    def __init__(self, fee_percent: int):
        if fee_percent < 0 or fee_percent > 10:
            raise gl.vm.UserError("The fee is from 0 to 10")
        self.owner = gl.message.sender_address
        self.fee_percent = u256(fee_percent)

    def _only(self, allowed: Address) -> None:
        if gl.message.sender_address != allowed:
            raise gl.vm.UserError("Not allowed")

    def _job(self, number: int, status: str) -> Job:
        if number < 0 or number >= len(self.jobs):
            raise gl.vm.UserError("No such job")
        job = self.jobs[number]
        if job.status != status:
            raise gl.vm.UserError(f"The job is {job.status}")
        return job

    def _pay(self, to: Address, amount: int) -> None:
        if amount > 0:
            Account(to).emit_transfer(value=u256(amount))

    def _close(self, job: Job, share: int) -> None:
        earned = job.reward * share // 100
        fee = earned * self.fee_percent // 100
        job.status = CLOSED
        job.share = u256(share)
        self.fees += fee
        self.locked -= job.reward + job.bond
        if share >= 50:
            self.finished[job.worker] = u256(self.finished.get(job.worker, 0) + 1)
            self._pay(job.worker, earned - fee + job.bond)
            self._pay(job.client, job.reward - earned)
        else:
            self._pay(job.worker, earned - fee)
            self._pay(job.client, job.reward - earned + job.bond)

    @gl.public.write.payable
    def post(self, task: str) -> int:
        if self.is_paused:
            raise gl.vm.UserError("Paused")
        if len(task) == 0 or len(task) > 500:
            raise gl.vm.UserError("A task has 1 to 500 characters")
        if gl.message.value < 100:
            raise gl.vm.UserError("The reward is too small")
        client, reward = gl.message.sender_address, gl.message.value
        self.jobs.append(Job(client, client, task, "", OPEN, reward, u256(0), u256(0)))
        self.locked += reward
        return len(self.jobs) - 1

    @gl.public.write
    def cancel(self, number: int) -> None:
        job = self._job(number, OPEN)
        self._only(job.client)
        job.status = CLOSED
        self.locked -= job.reward
        self._pay(job.client, job.reward)

    @gl.public.write.payable
    def take(self, number: int) -> None:
        job = self._job(number, OPEN)
        if gl.message.sender_address == job.client:
            raise gl.vm.UserError("It is your own job")
        is_trusted = self.finished.get(gl.message.sender_address, 0) >= 3
        if not is_trusted and gl.message.value < job.reward // 10:
            raise gl.vm.UserError("The bond is too small")
        job.worker = gl.message.sender_address
        job.bond = gl.message.value
        job.status = TAKEN
        self.locked += job.bond

    @gl.public.write
    def deliver(self, number: int, proof: str) -> None:
        job = self._job(number, TAKEN)
        self._only(job.worker)
        if not proof.startswith("https://"):
            raise gl.vm.UserError("The proof is a URL")
        job.proof = proof
        job.status = DELIVERED

    @gl.public.write
    def review(self, number: int, is_good: bool) -> None:
        job = self._job(number, DELIVERED)
        self._only(job.client)
        if is_good:
            self._close(job, 100)
        else:
            job.status = DISPUTED

    @gl.public.write
    def judge(self, number: int) -> int:
        job = self._job(number, DISPUTED)
        task, proof = job.task, job.proof

        def rate() -> int:
            page = gl.nondet.web.render(proof, mode="text")
            prompt = f"Task: {task}\nWork: {page}\nWhat percentage is done?"
            answer = gl.nondet.exec_prompt(prompt, response_format="json")
            return max(0, min(100, int(answer["percent"])))

        def agrees(leader) -> bool:
            if not isinstance(leader, gl.vm.Return):
                return False
            own = rate()
            return abs(own - leader.calldata) <= 10 and (own >= 50) == (leader.calldata >= 50)

        share = gl.vm.run_nondet_unsafe(rate, agrees)
        self._close(job, share)
        return share

    @gl.public.write
    def pause(self, is_paused: bool) -> None:
        self._only(self.owner)
        self.is_paused = is_paused

    @gl.public.write
    def collect_fees(self) -> None:
        self._only(self.owner)
        self._pay(self.owner, self.fees)
        self.fees = u256(0)

    @gl.public.view
    def job(self, number: int) -> dict:
        job = self.jobs[number]
        return {"status": job.status, "reward": job.reward, "bond": job.bond, "share": job.share}

    @gl.public.view
    def totals(self) -> dict:
        return {"jobs": len(self.jobs), "locked": self.locked, "fees": self.fees}
