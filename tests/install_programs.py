"""Install the programs that the tests run into .tools, from conda-forge, without root or conda."""

import asyncio
from pathlib import Path

import rattler

PROGRAMS = ["redis-server>=7", "docker-compose>=2"]


async def install():
    packages = await rattler.solve(["conda-forge"], PROGRAMS, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, target_prefix=Path(__file__).parent.parent / ".tools", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install())
