"""Route tickets to teams from three examples each, see why, and add a team without training again."""

import tempfile

import liveforest

TICKETS = {
    "billing": ["I was charged twice", "Please send last month's invoice", "My refund has not come"],
    "delivery": ["My parcel is a week late", "The courier left it next door", "Can I track my order?"],
    "account": ["I forgot my password", "The sign-in code never arrives", "How do I change my email?"],
}

with tempfile.TemporaryDirectory() as folder, liveforest.open(folder) as live:
    live.push("tickets", [{"text": text, "label": team} for team in TICKETS for text in TICKETS[team]], wait=True)
    answer = live.predict("tickets", "Where is my package?", reasons=True)
    print(f"It goes to {answer['label']}, like {answer['reasons']['samples'][0]['text']!r}")

    live.push("tickets", ["The screen arrived cracked", "It broke after two days"], ["repairs"] * 2, wait=True)
    answers = live.predict_many("tickets", ["The display is broken", "You billed me too much"], as_frame=True)
    print("The next two go to", " and ".join(answers["label"]))
