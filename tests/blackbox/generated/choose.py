"""Calls `choose` through a client that has just been generated."""

import os
import sys

from vm_janitor_client import Client
from vm_janitor_client.api.default import choose
from vm_janitor_client.models import Candidate, Candidates

client = Client(os.environ["JANITOR_URL"], headers={"x-functions-key": os.environ["JANITOR_API_KEY"]})
candidates = [Candidate(subscription=sys.argv[1], location="eastus", size="D4s_v5", zone=zone) for zone in "12"]
choices = choose.sync(client=client, body=Candidates(candidates=candidates))
print(choices.best, choices.candidates[0].reason, choices.candidates[0].backoffs[0].class_)
