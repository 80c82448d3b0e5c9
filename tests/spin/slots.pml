/*
 * Two ranks exchange MESSAGES each through src/shm/channel.h's protocol: a ring of two slots, one
 * pool buffer a rank that changes hands, and one spare that does not. Any interleaving of sending
 * and reading must deliver every payload, and end.
 */
#define MESSAGES 4
#define RING 2
#define SPARE (2 + me)
#define SLOT(rank, message) ((rank) * RING + (message) % RING)

byte key[4], ref[4], consumed[2];
byte claims[4], payload[4];
bool busy[4];

inline claim(wanted, stamp) {
    atomic {
        if
        :: !busy[wanted] && claims[wanted] == stamp -> busy[wanted] = true; claims[wanted]++; buffer = wanted
        :: else
        fi
    }
}

active [2] proctype rank() {
    byte me = _pid, sent, read, buffer, warm = 255, warm_stamp, stamp, spare_key;
    do
#ifdef SABOTAGE
    :: sent < MESSAGES && consumed[1 - me] >= spare_key ->
#else
    :: sent < MESSAGES && consumed[1 - me] + RING > sent &&
       (warm != 255 || !busy[me] || consumed[1 - me] >= spare_key) ->
#endif
        buffer = 255;
        if
        :: warm != 255 -> claim(warm, warm_stamp); warm = 255
        :: else
        fi;
        if
        :: buffer == 255 -> stamp = claims[me]; claim(me, stamp)
        :: else
        fi;
        if
        :: buffer == 255 && consumed[1 - me] >= spare_key -> buffer = SPARE; spare_key = sent + 1
        :: else
        fi;
        if
        :: buffer != 255 ->
            payload[buffer] = 10 * me + sent;
            ref[SLOT(me, sent)] = buffer;
            key[SLOT(me, sent)] = sent + 1;
            sent++
        :: else
        fi
    :: read < MESSAGES && key[SLOT(1 - me, read)] == read + 1 ->
        buffer = ref[SLOT(1 - me, read)];
        assert(payload[buffer] == 10 * (1 - me) + read);
        warm_stamp = claims[buffer];
        busy[buffer] = false;
        warm = (buffer < 2 -> buffer : 255);
        read++;
        consumed[me] = read
    :: sent == MESSAGES && read == MESSAGES -> break
    od
}
