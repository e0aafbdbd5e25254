"""Install the programs that tests and benchmarks run into .tools, from conda-forge, without root or conda."""

import asyncio
from pathlib import Path

import rattler

TOOLS = Path(__file__).parent.parent / ".tools"
PROGRAMS = {
    TOOLS: ["redis-server>=7", "docker-compose>=2", "nginx>=1.28", "prometheus", "wrk"],
    TOOLS / "valkey": ["valkey-server"],  # apart, since it may bring programs with Redis's names
}


async def install():
    for prefix, names in PROGRAMS.items():
        packages = await rattler.solve(["conda-forge"], names, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(packages, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install())
