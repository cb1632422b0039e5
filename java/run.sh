#!/bin/sh
# Runs the Redisson driver, building it first if its sources have changed. See Driver.java for the arguments.
set -eu
cd "$(dirname "$0")"
mkdir -p target

stale() {
    [ ! -e target/built ] || [ -n "$(find pom.xml src -newer target/built)" ]
}

if stale; then
    # Parallel test workers must not build at once.
    python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    if stale; then
        rm -rf target/dependency
        mvn --batch-mode --quiet compile dependency:copy-dependencies >target/build.log 2>&1 </dev/null ||
            { cat target/build.log >&2; exit 1; }
        touch target/built
    fi
fi 9>target/building

exec java -cp 'target/classes:target/dependency/*' redlatch.Driver "$@"
