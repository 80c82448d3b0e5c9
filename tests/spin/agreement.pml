/*
 * src/ft/agree.c on three ranks, any of which may die between any two steps. A death becomes known
 * at some later time. All that finish must adopt one account, which accuses only the dead.
 */
#define RANKS 3
#define NONE 255

bool voted[RANKS], dead[RANKS], known_dead[RANKS];
byte proposal[RANKS], decision = NONE, adopted = NONE;

active [RANKS] proctype rank() {
    byte me = _pid, other, failed;
    {
        voted[me] = true;
        for (other : 0 .. RANKS - 1) {
            voted[other] || known_dead[other]
        }
        for (other : 0 .. RANKS - 1) {
            failed = failed | (!voted[other] || known_dead[other] -> 1 << other : 0)
        }
        proposal[me] = failed;
#ifdef SABOTAGE
        decision = me;
#else
        atomic { decision = (decision == NONE -> me : decision) }
#endif
        failed = proposal[decision];
        atomic {
            assert(adopted == NONE || adopted == failed);
            adopted = failed;
            for (other : 0 .. RANKS - 1) {
                assert(dead[other] || !(failed >> other & 1))
            }
        }
    } unless { dead[me] -> known_dead[me] = true }
}

active proctype reaper() {
    do
    :: !dead[0] -> dead[0] = true
    :: !dead[1] -> dead[1] = true
    :: !dead[2] -> dead[2] = true
    :: break
    od
}
